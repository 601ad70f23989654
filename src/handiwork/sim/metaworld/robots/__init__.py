"""Another arm in the Sawyer's place.

It carries Meta-World's two fingers, whose pads the rewards and the scripted experts measure. Its
joints get the Sawyer's damping, and as there, only its last link collides.
"""

import tomllib
from dataclasses import MISSING, dataclass, fields
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, parse, tostring

import mujoco
import numpy as np

from handiwork.errors import InputError, check_names
from handiwork.extras import require
from handiwork.sim.arms import BUILT_IN
from handiwork.sim.metaworld import mjcf
from handiwork.sim.storage import short_hash

JOINTS = 7  # the stock tasks find their object's joints by counting the arm's
_ARM_FILE = "xyz_base.xml"
_DAMPING = 10.0


@dataclass(frozen=True, eq=False)
class Robot:
    file: Path
    model: str  # MJCF, or its file
    flange: str  # the last link
    home: list[float]  # the joints' angles, with the hand above the table
    position: list[float]  # of the base
    quaternion: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    # Where the fingers are mounted: z points along them, and they close along y.
    flange_position: tuple[float, ...] = (0.0, 0.0, 0.0)
    flange_quaternion: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    stiffness: list[float] | None = None  # of springs that pull the joints home
    package: str | None = None  # whose folder the model's paths start from

    @cached_property
    def digest(self) -> str:
        """A built-in model is that of its package's version, and need not be compiled for this."""
        if self.file.parent == BUILT_IN:
            return short_hash(self.file.read_bytes(), self._folder().stat().st_mtime_ns)
        return short_hash(tostring(self._arm), self._compiled.mesh_vert.tobytes())

    def put_in(self, scene: mjcf.Document) -> Any:
        """The scene's spec, with this arm."""
        spec, model = scene.spec({_ARM_FILE: tostring(self._arm)}), self._compiled
        if spec.body("right_l0"):
            raise InputError(f"another robot needs a scene that has its arm in {_ARM_FILE}")
        for name in sorted({geom.get("mesh", "") for geom in self._arm.iter("geom")}):
            if name.startswith("robot/"):
                mesh = model.mesh(int(name.removeprefix("robot/")))
                vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
                faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
                spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
        return spec

    def _folder(self) -> Path:
        if not self.package:
            return self.file.parent
        if not (self.package.isidentifier() and (found := find_spec(self.package))):
            raise InputError(f"{self.file} needs the package {self.package}; install it")
        return Path(found.origin or "").parent

    @cached_property
    def _compiled(self) -> Any:
        line = mjcf.line_of("model", self.file.read_text("utf-8-sig"))
        return mjcf.Document.of(self.model, self._folder(), str(self.file), line).compiled()

    @cached_property
    def _chain(self) -> list[Any]:
        model = self._compiled
        if self.flange not in (names := mjcf.names(model, "body")):
            raise InputError(f"{self.file}: flange must be one of {', '.join(names)}")
        chain = [model.body(self.flange)]
        while parent := chain[0].parentid[0]:
            chain.insert(0, model.body(parent))
        joints = model.jnt_type[np.isin(model.jnt_bodyid, [body.id for body in chain])]
        hinges = (joints == mujoco.mjtJoint.mjJNT_HINGE).all()
        if not hinges or len(joints) > JOINTS or any(body.jntnum[0] > 1 for body in chain):
            raise InputError(f"{self.file}: an arm has up to {JOINTS} hinges, one in a body")
        sizes = dict.fromkeys(("home", "stiffness"), len(joints))
        sizes |= {"position": 3, "flange_position": 3, "quaternion": 4, "flange_quaternion": 4}
        for name, size in sizes.items():
            if (given := getattr(self, name)) is not None and not _are_numbers(given, size):
                raise InputError(f"{self.file}: {name} must be a list of {size} numbers")
        return chain

    @cached_property
    def _arm(self) -> Element:
        """Meta-World's file of the arm, with this one's links between its pedestal and fingers."""
        whole = parse(mjcf.stock_assets() / "objects" / "assets" / _ARM_FILE).getroot()
        bodies = {body.get("name"): body for body in whole.iter("body")}
        base, chain, joints = bodies["base"], self._chain, 0
        base.remove(bodies["right_arm_base_link"])
        for geom in (geom for part in base for geom in part.iter("geom")):  # the pedestal follows
            place = np.array(geom.get("pos", "0 0 0").split(), float) + self.position
            geom.set("pos", _text(place))
        parent = _add(base, "body", name="robot", pos=self.position, quat=self.quaternion)
        for body in chain:
            parent = self._link(parent, body, joints)
            joints += body.jntnum[0]
        mount = {"pos": self.flange_position, "quat": self.flange_quaternion}
        _add(parent, "body", name="right_hand", **mount).append(bodies["hand"])
        for spare in range(joints, JOINTS):
            body = _add(base, "body", name=f"robot/spare{spare}")
            _add(body, "inertial", pos=(0, 0, 0), mass=1, diaginertia=(1, 1, 1))
            _add(body, "joint", limited="false")
        return whole

    def _link(self, parent: Element, body: Any, index: int) -> Element:
        """A copy of a compiled body, turned so that MuJoCo's reference pose is `home`."""
        model, place, turn = self._compiled, body.pos.copy(), body.quat.copy()
        link = _add(parent, "body", name=f"robot/{body.name or body.id}")
        inertia = {"mass": body.mass, "diaginertia": body.inertia}
        _add(link, "inertial", pos=body.ipos, quat=body.iquat, **inertia)
        if body.jntnum[0]:
            joint, angle = model.joint(body.jntadr[0]), self.home[index]
            change, before, after = np.empty(4), np.empty(3), np.empty(3)
            mujoco.mju_axisAngle2Quat(change, joint.axis, angle - joint.qpos0[0])
            mujoco.mju_mulQuat(turn, body.quat, change)
            mujoco.mju_rotVecQuat(before, joint.pos, body.quat)
            mujoco.mju_rotVecQuat(after, joint.pos, turn)
            place += before - after
            spring = {"springref": angle, "stiffness": (self.stiffness or [0] * JOINTS)[index]}
            limits = {"limited": str(bool(joint.limited[0])).lower(), "range": joint.range}
            hinge = {"pos": joint.pos, "axis": joint.axis, "ref": angle, "damping": _DAMPING}
            _add(link, "joint", **hinge, **spring, **limits)
        link.attrib |= {"pos": _text(place), "quat": _text(turn)}
        for geom in map(model.geom, np.flatnonzero(model.geom_bodyid == body.id)):
            collides = int(body.name == self.flange and geom.contype[0] + geom.conaffinity[0] > 0)
            if not collides and geom.group[0] > 2:  # nor is it drawn
                continue
            kind = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
            shape = {"mesh": f"robot/{geom.dataid[0]}"} if kind == "mesh" else {"size": geom.size}
            colour = geom.rgba if geom.matid[0] < 0 else model.mat_rgba[geom.matid[0]]
            look = {"rgba": colour, "group": geom.group, "pos": geom.pos, "quat": geom.quat}
            _add(link, "geom", type=kind, contype=collides, conaffinity=collides, **shape, **look)
        return link


def read_robot(file: Path) -> Robot:
    if file.parent == BUILT_IN:
        require(file.stem, f"the robot {file.stem}")
    try:
        return _parsed(file, file.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read the robot {file}: {error}") from None


@cache
def _parsed(file: Path, text: str) -> Robot:
    values = {key.lower().replace("-", "_"): v for key, v in tomllib.loads(text).items()}
    known = fields(Robot)[1:]
    try:
        check_names(values, [field.name for field in known])
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    for field in known:
        if field.default is MISSING and field.name not in values:
            raise InputError(f"{file} must set {field.name}")
        if "str" in str(field.type) and not isinstance(values.get(field.name, ""), str):
            raise InputError(f"{file}: {field.name} must be text")
    return Robot(file, **values)


def _are_numbers(values: Any, size: int) -> bool:
    listed = isinstance(values, list | tuple) and len(values) == size
    return listed and all(type(one) in (int, float) and np.isfinite(one) for one in values)


def _add(parent: Element, tag: str, **values: Any) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in values.items()})


def _text(value: Any) -> str:
    return " ".join(map(str, np.ravel(value).tolist()))
