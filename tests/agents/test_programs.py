from town.base.programs import users_environment


def test_a_users_command_inherits_none_of_the_daemons_secrets(monkeypatch):
    for name in ("TOWN_ADMIN_TOKEN", "TOWN_METRICS_TOKEN", "TOWN_STORE_PASSWORD", "OWN_KEY"):
        monkeypatch.setenv(name, "hunter2")
    assert [name for name, value in users_environment().items() if value == "hunter2"] == ["OWN_KEY"]
