# Every model on simulated data. docs/results.md has the commands and the table.
data: data/harbour
small: true
options:  # About 1,200 steps of 16, and the final weights.
  train_dataloader.batch_size: 16
  train_cfg: {max_epochs: 23, val_interval: 1000}
  val_dataloader.batch_size: 8
  test_dataloader.batch_size: 8
baseline: centernet
grids:
  - configs: [centernet, centerfusion, gaussianfusion, cfpp, gfpp_dynamic, gfpp_bearing]
conditions:
  val: {}
  fresh: {data_root: data/fresh, test_split: test}
  no_radar: {data_root: data/fresh, test_split: test, test_dataloader.dataset.pipeline.1.outage: 1}
  yaw_1_degree: {data_root: data/fresh, test_split: test, test_dataloader.dataset.pipeline.1.yaw: 1}
  triple_clutter: {data_root: data/clutter, test_split: test}
  no_plane: {data_root: data/fresh, test_split: test, test_dataloader.dataset.pipeline.1.no_plane: 1}
  fresh_900: {data_root: data/fresh_900, test_split: test}
