version: 1
name: repository-digest
request: Write a digest of a repository's last 24 hours
parameters:
  repository: {type: string, default: ../.., description: The top folder of a Git repository.}
  timezone: {type: string, default: UTC, description: The zone of the digest's date.}
  folder: {type: string, default: digests, description: Where the digests go.}
steps:
  - id: now
    skill: time/get_current_time
    arguments: {timezone: {$param: timezone}}
  - id: commits
    skill: git/git_log
    arguments:
      repo_path: {$param: repository}
      start_timestamp: {$date: {hours: -24}, $format: "%Y-%m-%dT%H:%M:%S%z"}
      max_count: 500
  - id: status
    skill: git/git_status
    arguments: {repo_path: {$param: repository}}
  - id: digest
    skill: digest/write_digest
    arguments:
      now: {$step: now, $path: datetime}
      commits: {$step: commits}
      status: {$step: status}
      folder: {$param: folder}
