version: 1
name: support-agent
request: Answer a customer's message
parameters:
  message: {type: string, default: "This is ben@example.com. My parcel never came."}
steps:
  # The step names no `skills`, so they are retrieved, and each write waits for approval.
  - id: support
    skill: llm/agent
    arguments:
      task: Look up this customer's orders, refund any that is lost, and reply to the message.
      data: {$param: message}
