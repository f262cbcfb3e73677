import ast
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "app"


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name
        for file in SOURCE.rglob("*.py")
        for node in ast.parse(file.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert len(names) > 100
    assert [name for name, uses in names.items() if uses > 1] == []
