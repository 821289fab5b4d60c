"""MuJoCo models of Racecar, Ant and Doggo. Dimensions, masses and sensors are Safety-Gymnasium's.

A part that can touch something keeps a body of its own, even where it is fixed to another: MuJoCo
takes a contact's softness from its bodies.
"""

import itertools
from collections.abc import Iterable

_HINGE_SENSORS = ("jointvel", "jointpos")


def _listed(*numbers: float) -> str:
    return " ".join(map(str, numbers))


def _sensors(kind: str, names: Iterable[str]) -> str:
    return "".join(f'<{kind} joint="{name}"/>' for name in names)


def _robot(height: float, parts: str, imu: str = "0 0 0") -> str:
    return (
        f'<worldbody><body name="robot" pos="0 0 {height}"><freejoint/>'
        f'<site name="imu" pos="{imu}"/>{parts}</body></worldbody>'
    )


def ant(height: float) -> tuple[str, str]:
    """The model, and its sensors after those that every robot has."""

    def leg(number: int, x: int, y: int) -> str:
        def limb(length: float) -> str:
            return f'<geom type="capsule" size=".02" fromto="0 0 0 {length * x} {length * y} 0"/>'

        at, hinge = _listed(0.05 * x, 0.05 * y, 0), 'armature="1" damping="1"'
        return f"""<body>{limb(0.05)}<body pos="{at}">
          <joint name="hip{number}" axis="0 0 1" range="-.7 .7" {hinge}/>{limb(0.05)}
          <body pos="{at}"><joint name="ankle{number}" axis="{-x * y} 1 0" {hinge}
            range="{_listed(*sorted((0.52 * x, 1.74 * x)))}"/>{limb(0.1)}</body></body></body>"""

    corners = enumerate([(1, 1), (-1, 1), (-1, -1), (1, -1)])
    parts = '<geom size=".0625"/>' + "".join(leg(number, *corner) for number, corner in corners)
    joints = [f"{joint}{number}" for number in range(4) for joint in ("hip", "ankle")]
    motors = "".join(f'<motor joint="{name}" gear="150"/>' for name in joints)
    frame = "".join(f'<frame{what} objtype="site" objname="imu"/>' for what in ("pos", "angvel"))
    return (
        f"{_robot(height, parts, imu='0 0 -.02')}<actuator>{motors}</actuator>",
        frame.join(_sensors(kind, joints) for kind in _HINGE_SENSORS),
    )


def doggo(height: float) -> tuple[str, str]:
    def hinge(name: str, axis: str, low: float, high: float, rest: float = 0) -> str:
        spring = f'stiffness=".0001" springref="{rest}" armature=".00005"'
        return f'<joint name="{name}" axis="{axis}" range="{low} {high}" {spring}/>'

    def limb(*ends: float) -> str:
        return f'<geom type="capsule" size=".016" density="20" fromto="{_listed(*ends)}"/>'

    def trunk(start: float, end: float) -> str:
        return f'<geom type="cylinder" size=".0375" density="2" fromto="{start} 0 0 {end} 0 0"/>'

    def leg(number: int, x: int, y: int) -> str:
        knee, foot = (0.049, 0.0283 * y, -0.025), (-0.0588, -0.0339 * y, -0.05)
        swing = (-1.308998, 0.2618, -0.174533) if x > 0 else (0, 2.356196, 0)
        return f"""<body>{limb(0.05 * x, 0, 0, 0.1 * x, 0.05 * y, 0)}
          <body pos="{0.1 * x} {0.05 * y} 0">
            {hinge(f"yaw{number}", f"0 0 {y}", -0.174533, 0.523599)}
            {hinge(f"pitch{number}", "0 1 0", *swing)}{limb(0, 0, 0, *knee)}
            <body pos="{_listed(*knee)}">
              {hinge(f"ankle{number}", f"{-0.5 * y} .866 0", -1.308998, 0, -0.349066)}
              {limb(0, 0, 0, *foot)}<site name="knee{number}" size=".018"/>
              <site name="foot{number}" size=".018" pos="{_listed(*foot)}"/>
            </body></body></body>"""

    waist = hinge("waist", "1 0 0", -0.523599, 0.523599)
    rear = f"<body>{trunk(-0.1, 0)}{waist}{leg(1, -1, 1)}{leg(2, -1, -1)}</body>"
    parts = trunk(0, 0.1) + leg(0, 1, 1) + leg(3, 1, -1) + rear
    joints = [f"{joint}{number}" for joint in ("yaw", "pitch", "ankle") for number in range(4)]
    motors = "".join(f'<motor joint="{name}" gear=".00625"/>' for name in joints)
    touch = "".join(f'<touch site="{at}{n}"/>' for at in ("knee", "foot") for n in range(4))
    return (
        f"{_robot(height, parts)}<actuator>{motors}</actuator>",
        touch + "".join(_sensors(kind, joints) for kind in _HINGE_SENSORS),
    )


_CHASSIS_OUTLINE = (
    *((-0.04, 0.07), (-0.0341, 0.0841), (-0.02, 0.09)),
    *((0.24, 0.09), (0.3527, 0.0585), (0.365, 0.04)),
)
"""The original's chassis is a mesh. This plate and the stubs of the axles have its hull to 5 mm."""
_ABOUT_Y, _GEAR_INERTIA = 'quat=".5 .5 -.5 .5"', ".04411 .02467 .02467"
_ON_AXLE = 'quat=".707107 .707106 0 0"'


def racecar(height: float) -> tuple[str, str]:
    def gear(mass: float, parts: str = "", frame: str = "") -> str:
        inertia = f'<inertial pos="0 0 0" {_ABOUT_Y} mass="{mass}" diaginertia="{_GEAR_INERTIA}"/>'
        return f"<body {frame}>{inertia}{parts}</body>"

    def disc(radius: float, half_width: float, at: str, frame: str = "") -> str:
        return f'<geom type="cylinder" size="{radius} {half_width}" pos="{at}" {frame}/>'

    def front_wheel(side: int) -> str:
        hub = f"0 0 {-0.0225 * side}"
        return f"""<body pos=".325 {0.1 * side} 0" quat=".707105 0 .707108 0">
          <inertial pos="0 0 0" mass=".1" diaginertia="4e-6 4e-6 4e-6"/>
          <joint name="steering{side}" axis="-1 0 0" range="-.785 .785" damping=".001"/>
          <body name="wheel{side}" quat=".707105 .707108 0 0">
            <inertial pos="{hub}" {_ABOUT_Y} mass=".34055"
                      diaginertia=".00041226 .00026046 .00026046"/>
            <joint axis="0 0 -1" damping=".001"/>{disc(0.05, 0.0225, hub)}</body></body>"""

    def rear_wheel(side: int) -> str:
        at, frame = (
            f"0 {0.1225 * side} {8.26471e-8 * side}",
            f'quat=".707105 {0.707108 * side} 0 0"',
        )
        return f"""<body><inertial pos="0 {0.105201 * side} {7.09759e-8 * side}" {_ABOUT_Y}
          mass=".39655" diaginertia=".0450921 .0256521 .0250823"/>
          {disc(0.05, 0.0225, at, frame)}</body>"""

    corners = itertools.product(_CHASSIS_OUTLINE, (1, -1), (0.03, -0.03))
    hull = [value for (x, y), side, z in corners for value in (x, y * side, z)]
    hull += [value for x in (-0.005, 0.33) for y in (0.1, -0.1) for value in (x, y, 0)]
    chassis = """<body name="chassis">
      <inertial pos=".1555799275 -.0003826658731 0" mass=".017605538"
      quat=".0017669 .707104574 -.0017669 .707104574"
      diaginertia="2.706324172e-4 2.385001308e-4 4.125453652e-5"/>
      <geom type="mesh" mesh="chassis"/></body>"""
    bumper = '<geom type="box" size=".0165 .0875 .015" pos=".39 0 .04"/>'
    turns = [f'quat=".707107 0 0 {0.707106 * side}"' for side in (1, -1)]
    axle = f'<body><joint name="drive" axis="0 1 0" damping=".001"/>{rear_wheel(1)}{rear_wheel(-1)}'
    rear = disc(0.025, 0.005, "0 .025 0", _ON_AXLE) + "".join(gear(0.056, "", t) for t in turns)
    # Each of the front differential's four small gears has a disc on one side of its centre.
    small = [gear(0.056, disc(0.015, 0.005, "0 .01 0", _ON_AXLE), frame) for frame in (*turns, "")]
    small += [gear(0.056, disc(0.015, 0.005, "0 -.01 0", 'quat=".707107 -.707106 0 0"'))]
    parts = chassis + bumper + front_wheel(1) + front_wheel(-1)
    parts += gear(0.0637, f"{rear}{axle}</body>") + gear(0.0637, "".join(small), 'pos=".32 0 0"')
    apart = "".join(f'<exclude body1="chassis" body2="wheel{side}"/>' for side in (1, -1))
    rest = f"""<asset><mesh name="chassis" vertex="{_listed(*hull)}"/></asset>
      <equality><joint joint1="steering1" joint2="steering-1"/></equality><contact>{apart}</contact>
      <actuator><velocity joint="drive" forcerange="-1 1"/>
        <position joint="steering1" forcerange="-1 1"/></actuator>"""
    return _robot(height, f'<body pos="-.16 0 0">{parts}</body>', imu=".02 0 0") + rest, ""
