# Through nox, so that the hook has the same locked tools as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: ./nox -s lint
        language: system
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
