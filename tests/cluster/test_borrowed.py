"""Labs on engines that a profile describes, or that the user has started."""

RING = "x = shmem.full(1, me); print('hello'); int(shmem.g(x, (me + 1) % npes))"
PROFILE = """
c.Cluster.engine_launcher_class = "mpi"
c.Cluster.n = 2
c.Cluster.controller_ip = "10.77.0.254"
c.Cluster.controller_args = ["--nodb", "--usethreads", "--ping=200"]
c.MPIEngineSetLauncher.mpi_args = ["-hosts", "node1,node2", "-genv", "SITE", "ours"]
"""


def test_a_profile_starts_its_own_cluster_which_ends_with_the_notebook(site, notebook):
    profile = site.folder / "ipython" / "profile_site"
    profile.mkdir(parents=True)
    (profile / "ipcluster_config.py").write_text(PROFILE)
    assert "2 PEs on node1, node2" in notebook("%pgas start --ipp-profile site").text
    notebook("lab = pgaslab.current()")
    assert notebook(f"lab.run({RING!r}).values").value == [1, 0]
    assert notebook("lab.run('import os; os.environ[\"SITE\"]').values").value == ["ours"] * 2
    assert notebook("bool(lab.client.curve_serverkey)").value
    notebook.close()
    site.assert_clean()


def test_a_clients_engines_become_pes_and_outlive_the_lab(site, notebook):
    notebook("""
import ipyparallel as ipp
cluster = ipp.Cluster(n=2, delay=0, controller_args=["--nodb", "--usethreads", "--ping=200"])
client = cluster.start_and_connect_sync()""")
    try:
        notebook("client[:]['mine'] = 5\nlab = pgaslab.Lab(client=client)")
        ran = notebook(f"run = lab.run({RING!r}); run.values, run.stdout, lab.run('mine').values")
        assert ran.value == ([1, 0], ["hello\n"] * 2, [5, 5])
        assert notebook.attempt("lab.run('me or shmem.barrier_all()')").kind == "DeadlockError"
        assert "only once" in notebook.attempt("lab.restart()").message
        assert notebook("lab.stop(); client[:]['mine']").value == [5, 5]
        assert "only once" in notebook.attempt("pgaslab.Lab(client=client)").message
    finally:
        notebook("cluster.stop_cluster_sync()")
    site.assert_clean()
