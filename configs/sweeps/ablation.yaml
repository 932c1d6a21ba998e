# What each part of gfpp_bearing is worth. Its 3D heads learn anew on a trained model's frozen
# features, which takes minutes. docs/results.md has the commands and the table.
data: data/harbour
small: true
options:
  pretrained_2d: work_dirs/small_gfpp_bearing/best.pth
  train_cfg: {max_epochs: 4, val_interval: 1000}
  custom_hooks.0.stages:
    - {until: 1, freeze: true, weights: {box_size: 0.5, rotation: 0.3, fused_rotation: 0.3, default: 2}}
  val_dataloader: null
  val_cfg: null
  val_evaluator: null
baseline: gfpp_bearing
grids:
  - configs: [gfpp_bearing]
    variants:
      default: {}
      no_levelling: {model.bbox_head.associator.level: false}
      no_waterline: {model.bbox_head.associator: {level: false, waterline: false}}
      no_competition: {model.bbox_head.associator.compete: false}
      no_training_errors:
        model.bbox_head: {depth_noise: 0, box_noise: 0}
        train_faults: {outage: 0, lost: 0, clutter: 0, yaw_jitter: 0}
      # The features must learn this scale, so they are not frozen.
      full_resolution: {input_width: 2048, custom_hooks.0.stages.0.freeze: false}
conditions:
  fresh: {data_root: data/fresh, test_split: test}
