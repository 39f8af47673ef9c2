# Drives the matrix in tox.ini. See docs/nightly.md.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      budget:
        description: Wall time for each environment
        default: 30m

permissions:
  contents: read

concurrency:
  group: nightly

env:
  NIGHTLY_RUNS: layerdiff-runs/nightly
  PIP_NO_CACHE_DIR: "1" # torch alone would fill the runner's disk twice

jobs:
  # Once for all jobs, so that they share a seed even across midnight.
  night:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions: {}
    outputs:
      date: ${{ steps.date.outputs.date }}
    steps:
      - id: date
        run: echo "date=$(date -u +%Y%m%d)" >> "$GITHUB_OUTPUT"

  run:
    needs: night
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        framework: [torch, jax, tensorflow, onnxruntime]
        release: [oldest, pinned, latest]
        mode: [eager, compiled]
        include:
          - { framework: torch, release: pinned, mode: dynamic }
          - { framework: torch, release: latest, mode: dynamic }
          - { framework: tensorflow, release: pinned, mode: graph }
          - { framework: tensorflow, release: latest, mode: graph }
          - { framework: flux, release: pinned, mode: eager, julia: "1.10" }
          - { framework: flux, release: latest, mode: eager, julia: "1" }
    env:
      NIGHT: ${{ needs.night.outputs.date }}
      ENVIRONMENT: ${{ matrix.framework }}-${{ matrix.release }}-${{ matrix.mode }}
      BUDGET: ${{ inputs.budget || '30m' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          # pip takes the newest release that the interpreter allows, and jax has left 3.11 behind.
          python-version: ${{ matrix.release == 'latest' && '3.13' || '3.11' }}
      - if: ${{ matrix.julia }}
        uses: julia-actions/setup-julia@v2
        with:
          version: ${{ matrix.julia }}
      - name: Fetch the earlier nights, if there are any
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.NIGHTLY_RUNS }}
          key: nightly-${{ env.ENVIRONMENT }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-${{ env.ENVIRONMENT }}-
      - name: Keep the findings of two months, and start tonight afresh
        run: |
          mkdir -p "$NIGHTLY_RUNS"
          rm -rf "${NIGHTLY_RUNS:?}/${NIGHT:?}"
          find "$NIGHTLY_RUNS" -mindepth 1 -maxdepth 1 | sort | head -n -60 | xargs -r rm -rf
          find "$NIGHTLY_RUNS" -type f ! -name findings.json -delete
      - name: Run
        run: ./dev nightly "$ENVIRONMENT" --budget "$BUDGET"
      - name: Keep tonight's run as a later night's baseline
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.NIGHTLY_RUNS }}
          key: nightly-${{ env.ENVIRONMENT }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ always() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ env.ENVIRONMENT }}
          path: ${{ env.NIGHTLY_RUNS }}/${{ env.NIGHT }}/${{ env.ENVIRONMENT }}
          overwrite: true
          retention-days: 14

  report:
    needs: [night, run]
    if: ${{ !cancelled() && needs.night.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      NIGHT: ${{ needs.night.outputs.date }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: "*-*-*"
          path: ${{ env.NIGHTLY_RUNS }}/${{ env.NIGHT }}
      - name: Merge
        run: ./dev nightly report
      - name: Show the summary
        if: ${{ !cancelled() }}
        env:
          RESULT: ${{ needs.run.result }}
        run: |
          if [ "$RESULT" != success ]; then
            printf '%s\n\n' "**Not every environment passed.** One that stored no run is missing below." >> "$GITHUB_STEP_SUMMARY"
          fi
          cat "$NIGHTLY_RUNS/$NIGHT/report/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Publish report.html, junit.xml, summary.md and the tables
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: ${{ env.NIGHTLY_RUNS }}/${{ env.NIGHT }}/report
          if-no-files-found: error
          overwrite: true
