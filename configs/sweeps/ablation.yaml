# What each part of gfpp_bearing is worth, and what lifted labels cost. See docs/results.md.
data: data/harbour
small: true
options:  # About 1,200 steps of 16, and the final weights.
  train_dataloader.batch_size: 16
  train_cfg: {max_epochs: 23, val_interval: 1000}
  val_dataloader.batch_size: 8
  test_dataloader.batch_size: 8
baseline: gfpp_bearing
grids:
  - configs: [gfpp_bearing]
    variants:
      default: {}
      no_waterline: {model.bbox_head.associator.waterline: false}
      no_competition: {model.bbox_head.associator.compete: false}
      no_training_errors:
        model.bbox_head: {depth_noise: 0, box_noise: 0}
        train_dataloader.dataset.pipeline.1: {outage: 0, lost: 0, clutter: 0, yaw_jitter: 0}
      full_resolution: {input_width: 2048, train_window: [1024, 256]}
      lifted_labels: {data_root: data/lifted}
conditions:
  fresh: {data_root: data/fresh, test_split: test}
