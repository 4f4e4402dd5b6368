{# Not valid Python, so that installers leave no bytecode in the template. -#}
"""The {{ cookiecutter.__name }} MCP server."""
