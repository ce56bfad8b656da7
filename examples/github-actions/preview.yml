# Previews the stack on each pull request. Copy it to .github/workflows/, and see docs/ci.md for its settings.
name: Preview

on:
  pull_request:
  # A pull request can read only its own cache and those of the base and default branches, so main keeps one warm.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: preview-${{ github.ref }}
  cancel-in-progress: true

jobs:
  preview:
    # A fork gets no secrets.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Keeps the module cache and the build cache, for as long as go.sum stays the same.
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: true

      - name: Compile
        run: go build -o /dev/null .

      # Without a command, this only installs the CLI.
      - uses: pulumi/actions@v6
        if: github.event_name == 'pull_request'
        with:
          pulumi-version: 3.277.0

      - name: Preview
        if: github.event_name == 'pull_request'
        shell: bash
        env:
          STACK: ${{ vars.PULUMI_STACK || 'dev' }}
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_READ_ONLY_TOKEN }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: |
          pulumi preview --stack "$STACK" --non-interactive --color never 2>&1 | tee "$RUNNER_TEMP/preview.txt"

      - name: Summarise
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: |
          if [ -f "$RUNNER_TEMP/preview.txt" ]; then
            sed 's/^/    /' "$RUNNER_TEMP/preview.txt" >> "$GITHUB_STEP_SUMMARY"
          fi
