# Add to .gitlab-ci.yml. It needs a runner that allows Docker-in-Docker, and two CI/CD variables:
#   ANTHROPIC_API_KEY     masked and protected
#   SANDBOX_AGENT_SOURCE  where you take sandbox-agent from, as git+https://HOST/OWNER/sandbox-agent.git#COMMIT
fix:
  # After a job of an earlier stage has failed on the default branch.
  stage: .post
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure
  image: node:22
  services:
    - docker:24.0.5-dind
  variables:
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
  timeout: 45m
  interruptible: true
  before_script:
    # Outside the project, so that its .npmrc plays no part.
    - (cd "$(mktemp -d)" && npm pack "$SANDBOX_AGENT_SOURCE" && npm install --global ./sandbox-agent-*.tgz)
  script:
    - >-
      sandbox-agent fix --setup "npm ci" --check "npm test" --max-cost 5 --timeout 40m
      --patch fix/fix.patch --summary fix/summary.md --result fix/result.json
  artifacts:
    when: always
    paths: [fix/]
    expire_in: 1 week
