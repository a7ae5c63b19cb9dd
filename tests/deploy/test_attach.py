"""`deploy/node/attach`, on a copy of /etc."""

import shutil

import pytest
from deploy_sandbox import DEPLOY, GPUJOB, PREFIX, require

from harness import MIB, wait_until

pytestmark = pytest.mark.sim_only

THEIRS = 'PATH="/usr/bin:/bin"\n# a note\nLANG=C\n'


@pytest.fixture
def etc(bare_node):
    (bare_node.folder / "etc").mkdir()
    (bare_node.folder / "etc/environment").write_text(THEIRS)
    return bare_node.folder / "etc"


@pytest.fixture
def attach(bare_node, installed, etc):
    script = installed / "share/gpumemd/deploy/node/attach"
    return lambda *words: bare_node.run([script, "--root", etc.parent, *words])


def test_attaching_twice_and_detaching_leaves_all_as_it_was(attach, etc, installed):
    variable = f"CUDA_INJECTION64_PATH={installed}/lib/libgpumem.so"
    drop_in = etc / "systemd/system.conf.d/gpumemd.conf"
    for _ in range(2):
        assert attach("logins", "services").returncode == 0
    assert (etc / "environment").read_text().splitlines().count(variable) == 1
    assert f"DefaultEnvironment={variable}\n" in drop_in.read_text()

    assert attach("none").returncode == 0
    assert (etc / "environment").read_text() == THEIRS
    assert [path.name for path in etc.rglob("*") if path.is_file()] == ["environment"]


def test_lines_after_a_block_that_lost_its_end_are_kept(attach, etc):
    attach("logins")
    path = etc / "environment"
    path.write_text(path.read_text().replace("# gpumemd: to here", "TZ=UTC\nGPUMEM_KERNELS=on"))
    attach("none")
    assert path.read_text() == THEIRS + "TZ=UTC\nGPUMEM_KERNELS=on\n"


def test_attaching_again_drops_the_earlier_default_for_kernels(attach, etc):
    attach("logins")
    path = etc / "environment"
    block = path.read_text()
    path.write_text(block.replace("# gpumemd: to here", "GPUMEM_KERNELS=off\n# gpumemd: to here"))
    attach("logins")
    assert path.read_text() == block and "GPUMEM_KERNELS" not in block


def test_the_administrators_own_settings_stand(attach, etc):
    path = etc / "environment"
    path.write_text("GPUMEM_KERNELS=on")
    attach("logins")
    assert path.read_text().startswith("GPUMEM_KERNELS=on\n") and "=off" not in path.read_text()

    path.write_text("export CUDA_INJECTION64_PATH=/other.so\n")
    result = attach("logins", "services")
    assert (result.returncode, "already sets" in result.stderr) == (1, True)
    assert path.read_text() == "export CUDA_INJECTION64_PATH=/other.so\n"
    assert not (etc / "systemd").exists()


def test_an_images_own_copy_writes_the_path_that_the_node_will_have(bare_node, installed, etc):
    prefix = shutil.copytree(installed, etc.parent / "opt/gpumemd", symlinks=True)
    script = prefix / "share/gpumemd/deploy/node/attach"
    assert bare_node.run([script, "--root", f"{etc.parent}/", "logins", "services"]).returncode == 0
    for name in ("environment", "systemd/system.conf.d/gpumemd.conf"):
        assert "CUDA_INJECTION64_PATH=/opt/gpumemd/lib/libgpumem.so" in (etc / name).read_text()


def test_a_link_that_leads_out_of_the_image_is_not_followed(attach, etc, tmp_path):
    outside = tmp_path / "environment"
    outside.write_text(THEIRS)
    (etc / "environment").unlink()
    (etc / "environment").symlink_to(outside)
    result = attach("logins")
    assert (result.returncode, "leads out of" in result.stderr) == (1, True)
    assert outside.read_text() == THEIRS


@pytest.mark.needs_root
def test_an_empty_root_is_not_taken_for_the_host(sandbox):
    sandbox.run(["mount", "-t", "tmpfs", "tmpfs", "/etc"])
    result = sandbox.run([f"{DEPLOY}/node/attach", "--root", "", "logins"], check=False)
    assert (result.returncode, list((sandbox.root / "etc").iterdir())) == (2, [])


@pytest.mark.parametrize("words", [[], ["login"], ["logins", "--root"]])
def test_wrong_usage_changes_nothing(attach, etc, words):
    result = attach(*words)
    assert (result.returncode, "usage:" in result.stderr) == (2, True)
    assert (etc / "environment").read_text() == THEIRS


@pytest.mark.needs_root
def test_a_session_through_pam_is_traced_until_the_switch(sandbox):
    require("su")
    node = sandbox.node
    shutil.copytree("/etc/pam.d", node.folder / "etc/pam.d")
    shutil.copytree("/etc/security", node.folder / "etc/security")
    for name in ("passwd", "group", "login.defs"):
        shutil.copy(f"/etc/{name}", node.folder / "etc")
    (node.folder / "etc/pam.d/su").write_text(
        "auth sufficient pam_rootok.so\naccount required pam_permit.so\n"
        "session required pam_env.so\n"
    )
    sandbox.run([f"{DEPLOY}/node/attach", "--root", node.folder, "logins"])
    sandbox.start_daemon()
    sandbox.run(["mount", "--bind", node.folder / "etc", "/etc"])

    script = f"echo $CUDA_INJECTION64_PATH; {GPUJOB} 'use 0' 'alloc 6M'"
    su = ["su", "--shell=/bin/sh", "nobody", "-c", script]
    assert sandbox.run(su).stdout.startswith(f"{PREFIX}/lib/libgpumem.so\n")
    wait_until(lambda: sandbox.peaks() == [6 * MIB])

    sandbox.switch_off()
    sandbox.run(su)
    assert sandbox.peaks() == [6 * MIB]
