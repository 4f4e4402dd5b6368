{% include "test_" ~ cookiecutter.kind ~ ".py.jinja" -%}
