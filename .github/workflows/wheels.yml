name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  MATURIN_NO_MISSING_BUILD_BACKEND_WARNING: "1"

jobs:
  sdist:
    runs-on: ubuntu-latest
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

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install meson ninja
      - if: runner.os == 'macOS' && runner.arch == 'X64'
        run: brew install nasm
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          choco install nasm --no-progress -y
          Add-Content $env:GITHUB_PATH "$env:ProgramFiles\NASM"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          rust-toolchain: stable
          # Built in a container with glibc 2.28, as RHEL 8 has. maturin fails if it needs a later one.
          manylinux: "2_28"
          # On Arm, dav1d's build calls the tools by Debian's names.
          before-script-linux: |
            PIPX_BIN_DIR=/usr/local/bin pipx install meson ninja
            if [ "$(uname -m)" = x86_64 ]; then dnf install -y nasm; fi
            for tool in gcc g++ ar strip pkg-config; do
              ln -s "$(command -v $tool)" "/usr/local/bin/$(uname -m)-linux-gnu-$tool"
            done
      - name: Run the main job from the wheel
        shell: bash
        run: |
          pip install dist/*.whl
          python scripts/try_install.py
      - name: Test the NEON code on a real processor
        if: runner.arch == 'ARM64'
        run: |
          pip install ml-dtypes pillow pytest
          pytest -q -m "not framework" tests/project/test_processors.py \
            tests/engine/test_bytes_in_columns.py tests/kernels/test_numpy_kernels.py \
            tests/image/test_image_geometry.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist
