# The ids, ordinals and field types are the Kinitro protocol's, and cannot change.
@0xbf5147e1a2a3a3b1;

struct Tensor {
  data @0 :Data;  # C order, native byte order
  shape @1 :List(Int32);
  dtype @2 :Text;  # a NumPy name
}

struct ObservationEntry {
  key @0 :Text;
  tensor @1 :Tensor;
}

struct Observation {
  entries @0 :List(ObservationEntry);
}

interface Agent {
  ping @0 (message :Text) -> (response :Text);

  # obs is a Tensor in V1 and an Observation in V2. task is our addition: Cap'n Proto lets other
  # clients leave it out, and other servers never see it.
  act @1 (obs :AnyPointer, task :Text) -> (action :Tensor);

  reset @2 ();
}
