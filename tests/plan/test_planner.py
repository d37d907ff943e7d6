from support.cmocka import run_cmocka


def test_planner():
    run_cmocka("test_plan")
