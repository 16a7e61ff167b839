"""The example migration as a hook, made as docs/recipes/gate-a-migration.md says."""

import yaml

from tests.recipes.page import ROOT, Recipe

EXAMPLE = ROOT / "manifests/examples/migration"


def migration_with_hook(recipe: Recipe, annotation: str) -> list[dict]:
    """The Job is last. It has the metadata of the page's block with this annotation."""
    job = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
    job |= yaml.safe_load(recipe.document(annotation))
    return [*yaml.safe_load_all((EXAMPLE / "rbac.yaml").read_text()), job]
