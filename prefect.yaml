build:
  - prefect.deployments.steps.set_working_directory:
      id: project
      directory: .
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: '{{ project.directory }}'  # for workers on other machines, use git_clone
deployments:
  - name: sales-report
    entrypoint: flows/sales_report.py:sales_report
    work_pool:
      name: skillweaver  # from --pool (9011a8)
  - name: route-request
    entrypoint: flows/route_request.py:route_request
    work_pool:
      name: skillweaver  # from --pool (aef481)
