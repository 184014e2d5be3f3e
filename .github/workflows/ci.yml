name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      # With user namespaces allowed, the tests cover both Linux tiers of the sandbox.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install 1.100 --component clippy,rustfmt && rustup default 1.100
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: .ci/run

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: cargo test --locked

  binaries:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [linux, macos]
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 && rustup default 1.100
      - run: cargo build --release --locked
      - name: Pack it with its man page and completions
        run: |
          mkdir twintrack
          cp target/release/twintrack LICENSE README.md twintrack/
          twintrack/twintrack generate man > twintrack/twintrack.1
          for shell in bash zsh fish; do
            twintrack/twintrack generate completions "$shell" > "twintrack/twintrack.$shell"
          done
          tar czf "twintrack-$(rustc --print host-tuple).tar.gz" twintrack
      - uses: actions/upload-artifact@v4
        with:
          name: twintrack-${{ matrix.runner }}
          path: twintrack-*.tar.gz
