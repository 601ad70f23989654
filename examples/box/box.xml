<mujoco>
  <default>
    <default class="wood"><geom type="box" rgba="0.6 0.4 0.2 1" solref="0.01"/></default>
  </default>
  <worldbody>
    <body name="box" pos="0 0.7 0" childclass="wood">
      <geom size="0.005 0.085 0.022" pos="-0.055 0 0.022"/>
      <geom size="0.005 0.085 0.022" pos="0.055 0 0.022"/>
      <geom size="0.05 0.005 0.022" pos="0 -0.08 0.022"/>
      <geom size="0.05 0.005 0.022" pos="0 0.08 0.022"/>
      <body name="lid" pos="0 0 0.05">
        <joint name="opening" type="slide" axis="1 0 0" range="0 0.13" damping="5"/>
        <geom size="0.06 0.085 0.004" mass="0.2" rgba="0.7 0.5 0.3 1"/>
        <geom size="0.006 0.07 0.02" pos="0 0 0.024" mass="0.05"/>
      </body>
    </body>
  </worldbody>
</mujoco>
