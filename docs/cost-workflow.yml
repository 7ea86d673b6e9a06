# Copy this to .github/workflows/, and set the repository variable CCWATCH_URL to ccwatch's git URL.
name: Review, with its cost
on: pull_request
permissions:
  contents: read
  pull-requests: write
  id-token: write
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: claude
        uses: anthropics/claude-code-action@v1
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}
          prompt: Review this pull request.
      - name: Post the cost
        if: always() && steps.claude.outputs.execution_file != ''
        env:
          CCWATCH_URL: ${{ vars.CCWATCH_URL }}
          OUTPUT: ${{ steps.claude.outputs.execution_file }}
        run: |
          pipx install "git+$CCWATCH_URL"
          ccwatch ingest "$OUTPUT"
          ccwatch cost --by model --format markdown >> "$GITHUB_STEP_SUMMARY"
          ccwatch db backup "$RUNNER_TEMP/cost.db"
      # The database has no conversation text. The execution file has all of it.
      - uses: actions/upload-artifact@v4
        if: always() && steps.claude.outputs.execution_file != ''
        with:
          name: ccwatch-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/cost.db
