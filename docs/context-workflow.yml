# Copy this to .github/workflows/, and set the repository variable CCWATCH_URL to ccwatch's git URL.
name: Context budget
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # By its URL: the name ccwatch on PyPI is somebody else's.
      - run: pipx install "git+$CCWATCH_URL"
        env:
          CCWATCH_URL: ${{ vars.CCWATCH_URL }}
      - run: ccwatch context check --budget context-budget.toml --format github
