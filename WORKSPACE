workspace(name = "byoblas")

load("//third_party:deps.bzl", "byoblas_dependencies", "byoblas_rule_stubs")

byoblas_rule_stubs()

byoblas_dependencies()
