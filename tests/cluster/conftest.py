import pytest
from cluster_corpora import eventually, is_empty, local_cluster, make_rows, write_shards
from distributed import Client


@pytest.fixture(scope="session")
def cluster_client():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster_client):
    """However a test's run ends, it must leave nothing on the cluster."""
    cluster_client.wait_for_workers(2, timeout=60)
    yield cluster_client
    cluster_client.wait_for_workers(2, timeout=60)
    assert eventually(lambda: is_empty(cluster_client))


@pytest.fixture(scope="session")
def sorted_shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), *make_rows(3000), 6)
