# `make docs` gathers the pages in build/pages, laid out as in the repository, so links work in both.
site_name: mcpkit
site_description: A Python kit for both ends of the Model Context Protocol.
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
extra_css: [docs/site.css]

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: public
            heading_level: 2
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_toc: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

nav:
  - README.md
  - docs/installing.md
  - Tutorials:
      - docs/tutorials/server.md
      - docs/tutorials/gateway.md
      - docs/tutorials/plugin.md
  - Write a server:
      - docs/servers.md
      - docs/asking.md
      - docs/tasks.md
      - docs/testing.md
      - docs/checking.md
      - docs/migrating.md
      - Apps: plugins/mcpkit-apps/README.md
      - Skills: plugins/mcpkit-skills/README.md
      - OpenAPI: plugins/mcpkit-openapi/README.md
  - Serve it:
      - docs/http.md
      - docs/authorization.md
      - OAuth proxy: plugins/mcpkit-oauth-proxy/README.md
      - docs/deployment.md
      - docs/tracing.md
      - docs/publishing.md
  - Use your servers:
      - docs/using.md
      - docs/configuration.md
      - docs/gateway.md
      - docs/adopting.md
      - docs/daemon.md
      - docs/logs.md
      - docs/controls.md
      - docs/oauth.md
      - docs/credentials.md
      - System keyring: plugins/mcpkit-keyring/README.md
  - Build an agent:
      - docs/client.md
      - docs/host.md
      - docs/search.md
      - Search by meaning: plugins/mcpkit-embeddings/README.md
      - Code mode: plugins/mcpkit-codemode/README.md
      - Frameworks: plugins/mcpkit-adapters/README.md
  - Extend mcpkit:
      - docs/plugins.md
      - docs/architecture.md
      - CONTRIBUTING.md
  - Reference:
      - docs/glossary.md
      - docs/cli.md
      - docs/limits.md
      - docs/promises.md
      - docs/platforms.md
      - docs/performance.md
      - Python API:
          - docs/api/mcpkit.md
          - docs/api/server.md
          - docs/api/client.md
          - docs/api/host.md
          - docs/api/plugin.md
          - docs/api/more.md
