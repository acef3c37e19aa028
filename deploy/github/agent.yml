# An agent tries to fix the tests, and can push only to branches under agent/.
# Copy this to .github/workflows, and set the variables AIRLOCK_REPOSITORY
# (OWNER/NAME) and AIRLOCK_COMMIT, and the secret ANTHROPIC_API_KEY.
name: agent
on: workflow_dispatch

permissions:
  contents: write

jobs:
  fix:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          path: work
          persist-credentials: false # or the token would be in the workspace
      - name: Insist on a pinned airlock
        env:
          COMMIT: ${{ vars.AIRLOCK_COMMIT }}
        run: test -n "${COMMIT:?set the variable AIRLOCK_COMMIT}"
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.AIRLOCK_REPOSITORY }}
          ref: ${{ vars.AIRLOCK_COMMIT }}
          path: airlock
          persist-credentials: false

      - name: Install airlock and the agent
        run: |
          airlock/dev install /usr/local
          sudo airlock doctor --fix
          npm install --global @anthropic-ai/claude-code

      - name: Run the agent
        working-directory: work
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          airlock run --workspace . --timeout 30m --fail-on-deny \
            --with claude-code --secret claude-code=env:ANTHROPIC_API_KEY \
            --with "github:$GITHUB_REPOSITORY:push=agent/*" --secret github=env:GITHUB_TOKEN \
            --with packages \
            -- claude -p 'Fix the failing test, and push to agent/fix' --allowedTools Read,Edit,Bash

      - name: Write out the audit log
        if: always()
        run: airlock audit --json > audit.jsonl
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: audit
          path: audit.jsonl
