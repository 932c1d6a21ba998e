# Ranging at sea, on simulated data. docs/results.md has the commands and the table.
data: data/harbour
small: true
options:  # About as many steps as the defaults give on Astyx, and the final weights.
  train_cfg: {max_epochs: 12, val_interval: 12}
baseline: gfpp_dynamic
grids:
  - configs: [gfpp_dynamic, centernet, gfpp_bearing]
  - configs: [gfpp_dynamic]
    variants:
      static_frustum:
        model.bbox_head.associator.frustum:
          {_delete_: true, type: StaticFrustum, epsilon: 0.5, delta: 1.0}
      fixed_gaussian:
        model.bbox_head.associator:
          {_delete_: true, type: GaussianAssociator, frustum: {type: DynamicFrustum}}
conditions:
  fresh: {data_root: data/fresh, test_split: test}
  no_radar: {data_root: data/fresh, test_split: test, test_faults.outage: 1}
  yaw_1_degree: {data_root: data/fresh, test_split: test, test_faults.yaw: 1}
  triple_clutter: {data_root: data/clutter, test_split: test}
