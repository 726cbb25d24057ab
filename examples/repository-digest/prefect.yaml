build:
  - prefect.deployments.steps.set_working_directory:
      id: project
      directory: .
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: '{{ project.directory }}'  # for workers on other machines, use git_clone
deployments:
  - name: repository-digest
    entrypoint: flows/repository_digest.py:repository_digest
    work_pool:
      name: skillweaver  # from --pool (fc79c3)
    schedules:
      - cron: 0 6 * * *  # from --cron (bcf6cf)
