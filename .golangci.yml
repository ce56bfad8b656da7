version: "2"
run:
  timeout: 30m
linters:
  enable: [errorlint, exhaustive, misspell, revive, unconvert]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    rules:
      # A message may end in a command or a sentence of advice.
      - {linters: [revive], text: error-strings}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
