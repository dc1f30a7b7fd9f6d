from support.headless_gui import gui, walk_scenario  # noqa: F401
from vptz.core.geometry import Box


def test_texts_labels_and_images_reach_the_debugger(gui):  # noqa: F811
    run = gui.start_run(
        line="view.debug.text('state', 'lost'); view.debug.box('found', (1, 2, 3, 4), 'person'); "
        "view.debug.image('crop', view.image, (0, 0, 50, 40))"
    )
    gui.session.player.seek_to_time(0.3)
    gui.wait_until(lambda: run.layers.get_step(0))
    layers = run.layers.get_step(0)
    assert layers.texts == {"state": ("lost", None)}
    assert layers.box_sets == {"found": [(Box(1, 2, 3, 4), "person")]}
    assert layers.images["crop"].shape == (40, 50, 3) and run.layers.nbytes > 40 * 50 * 3
    assert {"state", "found", "crop"} <= set(run.layers.names)
