"""v1 Sessions: feeds, fetches, reference variables and ops that wait."""

import pytest
from support import assert_close, counting, np, run_session, run_stock, tf

v1 = tf.compat.v1


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def make_aligned(like):
    """TensorFlow shares the memory of a fed array that is aligned."""
    memory = np.empty(like.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + like.size].reshape(like.shape)


@pytest.fixture
def session():
    # A deadlock becomes an error.
    config = v1.ConfigProto(operation_timeout_in_ms=120_000)
    config.graph_options.rewrite_options.min_graph_nodes = -1
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        yield session


def check(session, fetches, feeds, expected, left=()):
    run = run_session(session, fetches, feeds)
    run.assert_tegula_ran(left)
    assert_close(run.result, expected)


@pytest.mark.compat
@pytest.mark.parametrize("use_resource", [False, True])
def test_the_next_run_uses_the_new_weights(session, use_resource):
    weights, data = normal(48, 64), normal(16, 48)
    variable = v1.Variable(weights, use_resource=use_resource)
    x = v1.placeholder(tf.float32, (None, 48))
    y = x @ tf.tanh(variable)
    step = variable.assign_add(tf.ones((48, 64))).op
    session.run(variable.initializer)
    for count in range(3):
        for _ in range(2):
            check(session, y, {x: data}, data @ np.tanh(weights + count))
        session.run(step)


@pytest.mark.parametrize("use_resource", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_v1_optimizer_trains_as_in_stock(use_resource):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, (None, 8))
        kernel = v1.Variable(normal(8, 8), use_resource=use_resource)
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ kernel) - x))
        step = v1.train.AdamOptimizer(0.1, epsilon=0.01).minimize(loss)
        start = v1.global_variables_initializer()

    def train():
        with v1.Session(graph=graph) as session:
            session.run(start)
            for rows in (3, 1, 5):
                session.run(step, {x: normal(rows, 8)})
            return session.run(kernel)

    expected = run_stock(train)
    with counting() as run:
        assert_close(train(), expected)
    run.assert_tegula_ran()


def test_a_read_of_a_reference_variable_sees_a_later_update(session):
    variable = v1.Variable(np.ones(4, np.float32), use_resource=False)
    with tf.control_dependencies([v1.assign_add(variable, tf.exp(variable))]):
        y = tf.sqrt(variable)
    session.run(variable.initializer)
    check(session, y, {}, np.full(4, np.sqrt(1 + np.e), np.float32), left={"AssignAdd"})


def test_any_tensor_may_be_fetched_or_fed(session):
    x, other = v1.placeholder(tf.float32, (3,)), v1.placeholder(tf.float32, (3,))
    scale = tf.constant([1.0, 2.0, 3.0])
    middle = tf.tanh(x) * scale
    y = tf.exp(middle) + tf.abs(other)
    a, b = normal(3), normal(3) - 1
    inner = np.tanh(a) * np.float32([1, 2, 3])

    check(session, [middle, y], {x: a, other: b}, [inner, np.exp(inner) + abs(b)])
    check(session, y, {middle: a, other: b}, np.exp(a) + abs(b))
    check(session, [middle, y], {middle: a, other: b}, [a, np.exp(a) + abs(b)])
    check(session, middle, {x: a, scale: b}, np.tanh(a) * b)
    check(session, [middle, y.op.inputs[1]], {x: a, other: b}, [inner, abs(b)])


@pytest.mark.parametrize("kind", ["constant", "read"])
def test_a_fed_weight_is_never_kept(session, kind):
    weights, data = normal(48, 64), normal(16, 48)
    weight = tf.constant(weights) if kind == "constant" else tf.Variable(weights).read_value()
    y = tf.constant(data) @ tf.tanh(weight)
    fed = make_aligned(weights)
    for count in range(3):
        fed[:] = weights + count
        check(session, y, {weight: fed}, data @ np.tanh(fed))


def test_v1_control_flow(session):
    v1.disable_control_flow_v2()
    try:
        x, flag = v1.placeholder(tf.float32, (3,)), v1.placeholder(tf.bool, ())
        scale = tf.tanh(x)

        def body(i, y):
            return i + 1, tf.cond(flag, lambda: y * scale, lambda: y - scale)

        y = tf.abs(tf.while_loop(lambda i, _: i < 3, body, (0, x))[1])
    finally:
        v1.enable_control_flow_v2()
    a = normal(3)
    check(session, y, {x: a, flag: True}, abs(a * np.tanh(a) ** 3))
    check(session, y, {x: a, flag: False}, abs(a - 3 * np.tanh(a)))


def test_a_cluster_does_not_wait_for_its_own_output(session):
    queue = tf.queue.FIFOQueue(1, tf.float32, shapes=[(3,)])
    x = v1.placeholder(tf.float32, (3,))
    fetches = [tf.exp(queue.dequeue()), queue.enqueue(tf.tanh(x))]
    run = run_session(session, fetches, {x: normal(3)})
    assert len(run.clusters) == 2
    assert_close(run.result[0], np.exp(np.tanh(normal(3))))


def test_a_variable_may_be_assigned_the_same_array_again(session):
    weights, data = normal(48, 64), normal(16, 48)
    variable, value = tf.Variable(weights), v1.placeholder(tf.float32, (48, 64))
    assign, y = variable.assign(value, read_value=False), tf.constant(data) @ tf.tanh(variable)
    fed = make_aligned(weights)
    for count in range(3):
        fed[:] = weights + count
        session.run(assign, {value: fed})
        for _ in range(2):
            check(session, y, {}, data @ np.tanh(fed))


def test_a_partial_run_does_not_wait_for_later_feeds(session):
    x, y = v1.placeholder(tf.float32, (3,)), v1.placeholder(tf.float32, (3,))
    first, second, a = tf.tanh(x), tf.exp(y), normal(3)
    handle = session.partial_run_setup([first, second], [x, y])
    assert_close(session.partial_run(handle, first, {x: a}), np.tanh(a))
    assert_close(session.partial_run(handle, second, {y: a}), np.exp(a))
    check(session, [first, second], {x: a, y: a}, [np.tanh(a), np.exp(a)])
