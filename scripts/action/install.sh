#!/usr/bin/env bash
# Builds the command in the action's own folder. This step is given no input, so no dependency sees the key.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"

recent='const [major, minor] = process.versions.node.split("."); process.exit(major * 1000 + +minor < 20019 ? 1 : 0)'
if ! node -e "$recent" 2>/dev/null; then
  echo "::error::sandbox-agent needs Node 20.19 or later on the PATH. Put actions/setup-node before this step."
  exit 2
fi

if [ ! -f dist/cli/main.js ]; then
  npm ci --include=dev --ignore-scripts --prefer-offline --no-audit --no-fund
  npm run build -- --cli
fi
