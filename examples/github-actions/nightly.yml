# Fails on drift, on a health finding, and when it could not look. Copy it to .github/workflows/, and see docs/ci.md for its settings.
name: Nightly check

on:
  # Ahead of the hours in which k3s nodes reboot for updates, as a cordoned node is a finding.
  schedule:
    - cron: "17 0 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    # Its address has to be in network.allow.
    runs-on: self-hosted
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: true

      # Without a command, this only installs the CLI.
      - uses: pulumi/actions@v6
        with:
          pulumi-version: 3.277.0

      - name: Check
        shell: bash
        env:
          STACK: ${{ vars.PULUMI_STACK || 'dev' }}
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_READ_ONLY_TOKEN }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          set -o pipefail
          pulumi preview --stack "$STACK" --expect-no-changes --non-interactive --color never 2>&1 | tee "$RUNNER_TEMP/preview.txt"
          # Health fails no preview. Each cluster of the stack has its own lines.
          if ! grep 'Health: ' "$RUNNER_TEMP/preview.txt" > "$RUNNER_TEMP/health.txt"; then
            echo "::error::The preview says nothing of the cluster's health."
            exit 1
          fi
          if grep -v 'Health: ok, ' "$RUNNER_TEMP/health.txt"; then
            echo "::error::A cluster needs attention, or could not be checked."
            exit 1
          fi

      - name: Summarise
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/preview.txt" ]; then
            sed 's/^/    /' "$RUNNER_TEMP/preview.txt" >> "$GITHUB_STEP_SUMMARY"
          fi
