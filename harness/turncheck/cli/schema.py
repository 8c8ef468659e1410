from turncheck.cli import output


def schema() -> None:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Examples:
      turncheck schema > scenario.schema.json
    """
    from turncheck.scenario.schema import Scenario

    output.print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **Scenario.model_json_schema()})
