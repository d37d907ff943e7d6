from support.cmocka import case_by_case

test_calibration_parts = case_by_case("test_calibration_parts")
