from support.cmocka import case_by_case

test_planner = case_by_case("test_plan")
