name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, alerts, faults, bounds, windows, e2e]
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
        fetch-depth: 0  # A test installs earlier releases from the history.
    - name: Install system packages
      run: |
        sudo apt-get update -qq
        xargs -a .ci/packages.txt sudo .ci/apt-install
    - name: Let the tests use unshare without root
      if: matrix.target == 'test' || matrix.target == 'faults'
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
    - name: Use etcd 3.5
      if: matrix.target == 'faults'
      run: |
        assets=$(.ci/etcd-3.5)
        echo "KUBEBUILDER_ASSETS=$assets" >>"$GITHUB_ENV"
    - name: Install kind
      if: matrix.target == 'e2e'
      uses: helm/kind-action@v1
      with:
        install_only: true
    - run: make ${{ matrix.target }}
    - if: matrix.target == 'lint'
      run: .ci/lint-scripts
