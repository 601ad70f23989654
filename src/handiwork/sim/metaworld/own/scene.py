"""A user's bodies, put on Meta-World's table beside its arm."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mujoco

from handiwork.errors import InputError
from handiwork.sim.metaworld import mjcf
from handiwork.sim.metaworld.guard import EXACT_SUBSTEPS
from handiwork.sim.metaworld.own.definition import Definition
from handiwork.sim.metaworld.own.frames import STEP_SECONDS
from handiwork.sim.metaworld.robots import Robot

_CONTACTS_PER_GEOM = 32
_MOST_ADDED_BYTES = 2**32
_PARTS = ("hand", "leftpad", "rightpad", "table")  # that a contact can name, beside the user's
_WORLD = """<mujoco>
<include file="{shared}/scene/basic_scene.xml"/>
<include file="{shared}/objects/assets/xyz_base_dependencies.xml"/>
<compiler meshdir="{shared}/sawyer_xyz" texturedir="{shared}/sawyer_xyz"/>
<worldbody><include file="{shared}/objects/assets/xyz_base.xml"/></worldbody>
<actuator>
<position ctrllimited="true" ctrlrange="-1 1" joint="r_close" kp="400"/>
<position ctrllimited="true" ctrlrange="-1 1" joint="l_close" kp="400"/>
</actuator>
<equality><weld body1="mocap" body2="hand" solref="0.02 1"/></equality>
</mujoco>"""


def build_spec(own: Definition, robot: Robot | None = None) -> Any:
    """A scene with Meta-World's arm in it, as in a copy of one of its files, stands alone."""
    scene = _document(own)
    alone = scene.compiled()
    whole = {"mocap", "hand", "leftpad"} <= set(mjcf.names(alone, "body"))
    _check(own, alone, whole)
    shared = html.escape(mjcf.stock_assets().as_posix())
    world = scene if whole else mjcf.Document.of(_WORLD.format(shared=shared), Path(), "", None)
    spec = robot.put_in(world) if robot else world.spec()
    if "goal" not in (alone.site(index).name for index in range(alone.nsite)):
        spec.worldbody.add_site(name="goal", size=[0.008] * 3, rgba=[0, 0, 0.8, 1])
    options = spec.option  # the compiled step counts on these
    options.timestep, options.cone = STEP_SECONDS / EXACT_SUBSTEPS, mujoco.mjtCone.mjCONE_ELLIPTIC
    if not whole:
        with beside_the_arm(own):  # it keeps its own defaults and units
            spec.attach(_with_whole_paths(scene), prefix="", frame=spec.worldbody.add_frame())
    spec.memory = _arena_bytes(alone)
    return spec


@contextmanager
def beside_the_arm(own: Definition) -> Iterator[None]:
    """Around what fails only there, as with a name that Meta-World uses too."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        reason = f"beside the arm and the table: {mjcf.plain(str(error))}"
        raise own.error("SCENE", reason) from None


def scene_stamp(own: Definition) -> object:
    """Changes when one of the scene's MJCF files does."""
    return tuple(_document(own).texts().values())


def users_bodies(model: Any) -> list[str]:
    ours = {"base", "mocap", "tablelink", "RetainingWall"}
    names = mjcf.names(model, "body")
    return [name for name in names if model.body(model.body(name).rootid[0]).name not in ours]


def _with_whole_paths(scene: mjcf.Document) -> Any:
    """Its spec. Once attached, its files would be looked for in Meta-World's folders."""
    spec = scene.spec()
    meshes, textures = (scene.path.parent / own for own in (spec.meshdir, spec.texturedir))
    for folder, assets in (
        (meshes, spec.meshes + spec.hfields + spec.skins),
        (textures, spec.textures),
    ):
        for asset in (asset for asset in assets if asset.file):
            asset.file = str(folder / asset.file)
    return spec


def _document(own: Definition) -> mjcf.Document:
    folder, assets = Path(own.path).parent, f"<asset>{own.assets}</asset>"
    if own.assets:  # alone first, so that a fault in them has its own line
        mjcf.Document.of(assets, folder, own.path, mjcf.line_of("ASSETS", own.text)).compiled()
    return mjcf.Document.of(own.scene, folder, own.path, mjcf.line_of("SCENE", own.text), assets)


def _check(own: Definition, alone: Any, whole: bool) -> None:
    bodies = users_bodies(alone)
    touching = [name for pair in own.contacts.values() for name in pair]
    wanted = {
        "OBJECTS": (own.objects, bodies),
        "JOINT": (filter(None, [own.joint]), mjcf.names(alone, "joint")),
        "CONTACTS": (touching, [*bodies, *_PARTS]),
    }
    for setting, (names, known) in wanted.items():
        for name in (name for name in names if name not in known):
            valid = ", ".join(known) or "unnamed ones"
            raise own.error(setting, f"the scene has no {name!r} for {setting}, only {valid}")
    if (alone.nu, alone.nmocap) != (2 * whole, whole):
        raise own.error("SCENE", "only the arm can have actuators or a mocap body; use a spring")


def _arena_bytes(model: Any) -> int:
    """Room for every colliding geom to be packed among others. Only what is used takes memory.

    Meta-World's Jacobians are dense, so a constraint costs a few numbers per degree of freedom.
    """
    arm_geoms, arm_joints, usual = 20, 9, 90 * 2**20
    geoms = int(((model.geom_contype | model.geom_conaffinity) > 0).sum()) + arm_geoms
    constraints = _CONTACTS_PER_GEOM * geoms * int(model.geom_condim.max(initial=4))
    return usual + min(constraints * (32 * (model.nv + arm_joints) + 1024), _MOST_ADDED_BYTES)
