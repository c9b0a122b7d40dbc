import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, with no translation of line ends, and returns the path."""

    def write_file(content, name="triples.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def facts():
    """Turns one part of a graph back into a list of label triples."""

    def as_labels(graph, part):
        entities, relations = graph.entities.labels, graph.relations.labels
        return [(entities[h], relations[r], entities[t]) for h, r, t in getattr(graph, part)]

    return as_labels
