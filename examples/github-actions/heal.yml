# Runs `pulumi up` twice an hour, so that cluster.heal repairs dead nodes. It also applies whatever is on main, unasked.
# Copy it to .github/workflows/, and see docs/ci.md for its settings.
name: Heal

on:
  schedule:
    - cron: "7,37 * * * *"
  workflow_dispatch:

permissions:
  contents: read

# Give the workflow that deploys this stack the same group. A cancelled update can leave the stack locked.
concurrency:
  group: deploy-${{ vars.PULUMI_STACK || 'dev' }}
  cancel-in-progress: false

jobs:
  up:
    # Its address has to be in network.allow.
    runs-on: self-hosted
    steps:
      # The head of main as it is now. The commit that started this run may be older than a deploy that it has waited for.
      - uses: actions/checkout@v5
        with:
          ref: main
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: true

      # Without a command, this only installs the CLI.
      - uses: pulumi/actions@v6
        with:
          pulumi-version: 3.277.0

      - name: Up
        env:
          STACK: ${{ vars.PULUMI_STACK || 'dev' }}
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: pulumi up --stack "$STACK" --yes --non-interactive --color never
