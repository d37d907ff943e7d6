from support.cmocka import case_by_case

test_share = case_by_case("test_share")
