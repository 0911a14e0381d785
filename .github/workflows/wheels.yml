# One abi3 wheel a platform, and the sdist. Each wheel compiles shaders and runs kernels before it is kept.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
      - name: Compile shaders and run kernels with the installed wheel
        shell: bash
        run: |
          python -m pip install pytest "$(echo dist/*.whl)[jit]"
          cp -r tests examples shaders "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          SCRY_DEVICE=cpu SCRY_CPU_FALLBACK=0 python examples/quickstart.py
          # These run on each backend that the runner has, which on macOS and Windows includes wgpu.
          python -m pytest tests/compiler/frontends/test_compile_{glsl,wgsl}.py \
            tests/shared/test_{arguments,math,ops}.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
