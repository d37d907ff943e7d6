from support.cmocka import case_by_case

test_rewrites = case_by_case("test_rewrites")
test_lowering = case_by_case("test_lowering")
test_views_and_expressions = case_by_case("test_views_and_expressions")
test_full_epilogues = case_by_case("test_full_epilogues")
