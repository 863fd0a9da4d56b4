import pytest


def pytest_addoption(parser):
    parser.addini("kubernetes_tools", "the folder that has bin/kubelet")


@pytest.fixture(scope="session")
def tools(pytestconfig):
    return pytestconfig.getini("kubernetes_tools")
