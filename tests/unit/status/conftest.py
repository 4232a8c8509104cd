import pytest

from support.status_site import StatusSite


@pytest.fixture
def create_site(tmp_path, cleanup):
    def create(*outputs, settings=None):
        site = StatusSite(tmp_path, settings)
        cleanup.callback(site.close)
        site.commit(*outputs)
        return site

    return create
