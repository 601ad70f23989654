"""A user's bodies, put on Meta-World's table beside its arm."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import mujoco

from handiwork.sim.metaworld.own.definition import Definition

_CONTACTS_PER_GEOM = 32
_MOST_ADDED_BYTES = 2**32
_WORLD = """<mujoco>
<include file="{shared}/scene/basic_scene.xml"/>
<include file="{shared}/objects/assets/xyz_base_dependencies.xml"/>
<compiler meshdir="{shared}/sawyer_xyz" texturedir="{shared}/sawyer_xyz"/>
<asset>{assets}</asset>
<worldbody><include file="{shared}/objects/assets/xyz_base.xml"/>
<site name="goal" size="0.008" rgba="0 0 0.8 1"/>{scene}</worldbody>
<actuator>
<position ctrllimited="true" ctrlrange="-1 1" joint="r_close" kp="400"/>
<position ctrllimited="true" ctrlrange="-1 1" joint="l_close" kp="400"/>
</actuator>
<equality><weld body1="mocap" body2="hand" solref="0.02 1"/></equality>
</mujoco>"""


def build_spec(own: Definition) -> Any:
    start = '<mujoco><compiler angle="radian"/>'  # on one line, so that MuJoCo's numbers hold
    assets = f"<asset>{own.assets}</asset>"
    _compile(own, "ASSETS", f"{start}{assets}</mujoco>")
    alone = _compile(own, "SCENE", f"{start}<worldbody>{own.scene}</worldbody>{assets}</mujoco>")
    bodies = [name for index in range(1, alone.nbody) if (name := alone.body(index).name)]
    joints = [name for index in range(alone.njnt) if (name := alone.joint(index).name)]
    for setting, wanted, known in ("OBJECTS", own.objects, bodies), ("JOINT", [own.joint], joints):
        for name in filter(None, wanted):
            if name not in known:
                raise own.error(setting, f"the scene has no {name!r} for {setting}, only {known}")

    metaworld: Any = find_spec("metaworld")
    shared = escape(Path(metaworld.origin).with_name("assets").as_posix(), {'"': "&quot;"})
    try:
        xml = _WORLD.format(shared=shared, assets=own.assets, scene=_completed(own, alone))
        whole = mujoco.MjModel.from_xml_string(xml)
    except (ValueError, ElementTree.ParseError) as error:
        raise own.error("SCENE", f"beside the arm and the table: {_reason(error)}") from None
    spec = mujoco.MjSpec.from_string(xml)
    spec.memory = _arena_bytes(whole)
    return spec


def _arena_bytes(model: Any) -> int:
    """Room for every colliding geom to be packed among others. Only what is used takes memory.

    Meta-World's Jacobians are dense, so a constraint costs a few numbers per degree of freedom.
    """
    geoms = int(((model.geom_contype | model.geom_conaffinity) > 0).sum())
    constraints = _CONTACTS_PER_GEOM * geoms * int(model.geom_condim.max())
    return model.narena + min(constraints * (32 * model.nv + 1024), _MOST_ADDED_BYTES)


def _completed(own: Definition, alone: Any) -> str:
    """Meta-World's scenes give mass to hidden geoms only, so state what it is in a plain one."""
    world = ElementTree.fromstring(f"<worldbody>{own.scene}</worldbody>")
    for index, element in enumerate(world.iter("body"), start=1):
        body = alone.body(index)
        if element.find("inertial") is None and body.mass:
            values = {
                "pos": body.ipos,
                "quat": body.iquat,
                "mass": body.mass,
                "diaginertia": body.inertia,
            }
            texts = {name: " ".join(map(str, array)) for name, array in values.items()}
            ElementTree.SubElement(element, "inertial", texts)
    for index, element in enumerate(world.iter("geom")):  # so that the held one can be found
        element.attrib.setdefault("name", f"handiwork/{index}")
    return "".join(ElementTree.tostring(element, "unicode") for element in world)


def _compile(own: Definition, name: str, xml: str) -> Any:
    try:
        return mujoco.MjModel.from_xml_string(xml)
    except ValueError as error:
        line = re.search(r"[Ll]ine(?: number)?[ =]+(\d+)", str(error))
        raise own.error(name, _reason(error), int(line[1]) - 1 if line else 0) from None


def _reason(error: Exception) -> str:
    return " ".join(re.sub(r",? ?[Ll]ine(?: number)?[ =]+\d+", "", str(error)).split())
