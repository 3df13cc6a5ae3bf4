"""Functions whose memory TVM plans rightly only by luck are left to it, and no others."""

import numpy as np
import pytest
from byoblas.tvm import offload, report
from programs import (
    assert_close,
    call,
    calls_of,
    double_in_place,
    emit,
    machine,
    program,
    random,
    through_cublas,
)
from tvm import relax
from tvm.relax import op as R

SQUARE = [4, 4]
X, W = random(SQUARE, seed=1), random(SQUARE, seed=2)


def layer(x, w):
    return R.nn.relu(R.matmul(x, w) + relax.const(np.ones(4, "float32")))


def numpy_layer(x):
    return np.maximum(x @ W + 1, 0)


def in_both_branches(x, w, flag):
    y = emit(layer(x, w))
    return emit(relax.If(flag, R.tanh(R.exp(y)), R.tanh(R.negative(y))))


def in_a_branch_and_after_it(x, w, flag):
    y = emit(layer(x, w))
    return R.tanh(R.negative(emit(relax.If(flag, R.tanh(R.exp(y)), y))))


def in_the_last_branch(x, w, flag):
    y = emit(layer(x, w))
    return emit(relax.If(flag, y, R.tanh(R.exp(y))))


def only_in_what_byoblas_takes(x, w, flag):
    y = emit(layer(x, w))
    return R.tanh(R.negative(emit(relax.If(flag, layer(y, w), layer(layer(y, w), w)))))


# Where the temporaries are; the results for true and for false; whether byoblas may take any part.
Y = numpy_layer(X)
CASES = {
    in_both_branches: (np.tanh(np.exp(Y)), np.tanh(-Y), False),
    in_a_branch_and_after_it: (np.tanh(-np.tanh(np.exp(Y))), np.tanh(-Y), False),
    in_the_last_branch: (Y, np.tanh(np.exp(Y)), True),
    only_in_what_byoblas_takes: (
        np.tanh(-numpy_layer(Y)),
        np.tanh(-numpy_layer(numpy_layer(Y))),
        True,
    ),
}


def branching(body):
    mod = program(body, dataflow=False, x=SQUARE, w=SQUARE, flag=["bool"])
    return relax.transform.ConvertToDataflow(1)(mod)


@pytest.mark.parametrize("flow", [offload, through_cublas])
@pytest.mark.parametrize("body", CASES, ids=lambda body: body.__name__)
def test_both_paths_give_numpys_values(flow, body):
    vm = machine(flow(branching(body)))
    for flag, expected in zip((True, False), CASES[body], strict=False):
        assert_close(call(vm, [X, W, np.array(flag)]), [expected])


@pytest.mark.parametrize("body", CASES, ids=lambda body: body.__name__)
def test_takes_what_it_can_and_says_why_not(body):
    mod, is_taken = branching(body), CASES[body][2]
    assert bool(calls_of(mod)) == ("external_mods" in offload(mod).attrs) == is_taken
    assert ("keeps a matmul: TVM could misplan" in str(report(mod))) != is_taken


def test_the_result_of_a_write_in_place_is_not_overwritten():
    def body(x, w, wide):
        # TVM alone gives the last temporary the storage of this product, which fits it best.
        small = emit(R.matmul(x, w))
        y = emit(double_in_place(emit(R.matmul(small, wide))))
        return y + R.sum(R.exp(x))

    wide = random([4, 8])
    mod = program(body, x=SQUARE, w=SQUARE, wide=[4, 8])
    expected = 2 * X @ W @ wide + np.exp(X).sum()
    for flow in (lambda mod: mod, offload, through_cublas):
        assert_close(call(machine(flow(mod)), [X, W, wide]), [expected])
