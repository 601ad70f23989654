<mujoco>
  <include file="box.xml"/>
  <asset><mesh name="prize" file="prize.obj"/></asset>
  <worldbody>
    <body name="prize" pos="0 0.7 0.02">
      <freejoint/>
      <geom type="mesh" mesh="prize" mass="0.3" rgba="0.8 0.1 0.1 1" condim="4" solref="0.01"/>
    </body>
  </worldbody>
</mujoco>
