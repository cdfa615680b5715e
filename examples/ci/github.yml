# Save as .github/workflows/fix.yml. When the tests fail on main, it opens a pull request with a verified fix.
name: Fix the tests

# Only people who can push can start this. Never add pull_request_target: see docs/ci.md.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: fix-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Holds the model's key, and can only read the repository.
  fix:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    outputs:
      fixed: ${{ steps.agent.outputs.fixed }}
      needs-review: ${{ steps.agent.outputs.needs-review }}
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false

      - id: agent
        uses: OWNER/sandbox-agent@COMMIT # The repository and commit that you take sandbox-agent from.
        with:
          api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          setup: npm ci
          check: npm test
          max-cost: 5
          timeout: 40m

      - if: always() && steps.agent.outputs.folder != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: fix
          path: ${{ steps.agent.outputs.folder }}

  # Can write to the repository, and runs none of the project's code.
  propose:
    needs: fix
    if: needs.fix.outputs.fixed == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0

      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: fix
          path: ${{ runner.temp }}/fix

      # Without the flag, git prints lines of the patch, which the runner would read for commands.
      - run: git apply --whitespace=nowarn "$RUNNER_TEMP/fix/fix.patch"

      - uses: peter-evans/create-pull-request@5f6978faf089d4d20b00c7766989d076bb2fc7f1 # v8.1.1
        with:
          branch: sandbox-agent/${{ github.ref_name }}
          title: Fix the failing tests
          commit-message: Fix the failing tests
          body-path: ${{ runner.temp }}/fix/summary.md
          draft: ${{ needs.fix.outputs.needs-review }}
