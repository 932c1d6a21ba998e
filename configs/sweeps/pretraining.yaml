# The thesis's largest ablation, on as few frames as it had. See docs/results.md.
data: data/few
small: true
options:
  train_dataloader.batch_size: 16
  train_cfg: {max_epochs: 24, val_interval: 1000}
  test_dataloader.batch_size: 8
baseline: centerfusion.neither
grids:
  - configs: [centerfusion]
    variants:
      neither: &flat
        custom_hooks.0.stages: [{until: 1, weights: {box_size: 0.1, default: 1}}]
      stages: {}
      pretraining: {<<: *flat, pretrained_2d: work_dirs/small_pretrain_2d/best.pth}
      both: {pretrained_2d: work_dirs/small_pretrain_2d/best.pth}
