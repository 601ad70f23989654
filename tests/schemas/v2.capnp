# The protocol as a V2 evaluator has it.
@0xbf5147e1a2a3a3b1;

struct Tensor { data @0 :Data; shape @1 :List(Int32); dtype @2 :Text; }
struct ObservationEntry { key @0 :Text; tensor @1 :Tensor; }
struct Observation { entries @0 :List(ObservationEntry); }

interface Agent {
  ping @0 (message :Text) -> (response :Text);
  act @1 (obs :Observation) -> (action :Tensor);
  reset @2 ();
}
