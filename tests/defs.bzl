"""How tests are declared."""

# Tests compile several times faster without optimisation, and spend their time in the library.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

def byoblas_test(name, deps = [], copts = [], **kwargs):
    """A GoogleTest binary. Tag it `gpu` if it needs a card, and list it in //tests:gpu_bundle."""
    native.cc_test(name = name, copts = TEST_COPTS + copts, deps = deps + ["@gtest"], **kwargs)
